"""Any source to frames: pictures, video, sonar recordings and live streams."""
