"""Known failures: reading and writing their files, and the files shipped for each library."""
