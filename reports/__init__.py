"""Result records, and everything that is made from them."""
