"""What model calls cost: prices, sums, estimates and the bound on them."""
