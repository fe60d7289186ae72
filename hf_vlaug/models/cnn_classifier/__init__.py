"""C-CNN, the convolutional classifier of Xu et al. (2021)."""
