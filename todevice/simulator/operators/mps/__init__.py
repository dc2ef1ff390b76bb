"""What an operator does on Apple's GPU, where that is not what it does on CUDA."""
