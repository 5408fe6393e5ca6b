"""What memory is free, and how it is shared out."""
