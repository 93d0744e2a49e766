"""Search by words: what a word is, the follower that keeps the index, and the search itself."""
