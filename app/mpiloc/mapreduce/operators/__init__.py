"""What happens to rows on one rank: map, combine, aggregate, sort and reduce. Nothing here is collective."""
