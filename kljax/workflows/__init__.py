"""What joins the layers: each command of the command line is one function here."""
