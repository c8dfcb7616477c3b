"""The attacks: one file each, behind the interface in `base`, and the parts that they share."""
