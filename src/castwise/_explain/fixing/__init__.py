"""Works out the cure for a fault: its words, and edits where they are sure to suit the code."""
