"""The layouts that `tables` can name, and the formats that they are written in."""
