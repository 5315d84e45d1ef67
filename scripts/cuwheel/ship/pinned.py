"""Keep `ship.pinned.Trying` importable. It is the name that `smoke.SmokeOptions` had in earlier releases."""

from cuwheel.smoke import SmokeOptions

Trying = SmokeOptions
