"""What an index that `cuwheel index` wrote lists, and which of those wheels suits a user's machine."""
