//! pixfuse-codecs
