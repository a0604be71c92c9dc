"""One flow on several processes: how they share out its cells, and what passes between them."""
