//! Whole-product scenarios and the test hosts they run on.
