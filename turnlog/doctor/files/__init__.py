"""Reading histories from files as people save them, and writing repaired ones back."""
