from cuwheel.wheel.zip_directory import index, open_zip  # ALIAS

__all__ = ["index", "open_zip"]
