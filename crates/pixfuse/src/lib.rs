//! pixfuse
