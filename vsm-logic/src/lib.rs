//! Formulas and the checker of vsm's proof certificates.
