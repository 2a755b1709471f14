bucket: ""
currency: EUR
