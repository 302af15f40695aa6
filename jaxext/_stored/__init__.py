"""What keeps stored programs and pickles readable."""
