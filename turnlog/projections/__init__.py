"""Read models. Each is a fold over events, and can be made again from them."""
