"""Running a network: devices, PyTorch and ONNX Runtime."""
