doc: From a file of variables
