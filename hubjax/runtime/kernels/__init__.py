"""Operations with a faster form on some processor. Each equals its plain form up to rounding."""
