"""A user's trained model in an ONNX file, as a backend."""
