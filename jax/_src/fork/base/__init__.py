"""What the capabilities share. Nothing here imports one of them."""
