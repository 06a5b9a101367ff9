"""What a SigMF recording holds, as figures, text and a plot."""
