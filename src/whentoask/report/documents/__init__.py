"""The article, its supplement and the web page, and the tables and words in them."""
