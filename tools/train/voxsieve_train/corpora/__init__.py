"""The readers of each form of corpus. `voxsieve_train.corpus` chooses among them."""
