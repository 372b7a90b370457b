//! pixfuse-driver
