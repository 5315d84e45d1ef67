"""The name under which `sweep`'s options for smoke were released. Programs may still import it from here."""

from cuwheel.smoke import SmokeOptions

Trying = SmokeOptions
