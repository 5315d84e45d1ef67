from cuwheel.loader.attempts import Tier  # ALIAS

IMPORTED = Tier.IMPORTED  # ALIAS
