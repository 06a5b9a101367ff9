"""What all USRPs have in common, whatever their wire: a time counter, bursts and captures."""
