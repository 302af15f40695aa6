"""How a primitive is declared, and the rules that follow from that. It knows no family."""
