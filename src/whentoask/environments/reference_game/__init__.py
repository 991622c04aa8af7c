"""The reference game: a shopper means one of several candidates, and questions narrow them down."""
