"""`Collate`: the rules that give each field its dtype, and the stacking and gathering of fields."""
