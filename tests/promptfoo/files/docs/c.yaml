item: kettle
