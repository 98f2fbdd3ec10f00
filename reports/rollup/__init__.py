"""What several results files add up to: columns, counts and findings."""
