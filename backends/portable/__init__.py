"""What the array-library backends share. It is written apart from the reference."""
