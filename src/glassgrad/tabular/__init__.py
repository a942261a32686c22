"""From a table to a trained model, and from a model to predictions.

    file --loading--> cells of text --kinds--> features and target --training--> model file

Every cell is read as text and interpreted here, because a parser that guesses types turns 007 into
7, and a column of numbers with one typo into text.
"""
