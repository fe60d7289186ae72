"""C-LSTM, the recurrent classifier of Xu et al. (2021)."""
