"""Keep the name `ship.pinned.Trying` working. It is what `smoke.SmokeOptions` was called when it was released."""

from cuwheel.smoke import SmokeOptions

Trying = SmokeOptions
