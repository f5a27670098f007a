target: ./driver
