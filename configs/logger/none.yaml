type: none
