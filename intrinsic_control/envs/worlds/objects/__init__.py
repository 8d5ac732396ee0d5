"""A seeded family of small worlds with hidden task graphs."""
