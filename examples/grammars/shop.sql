-- The database that sql.lark queries.
CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    city TEXT,
    age INTEGER
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers (id),
    product TEXT NOT NULL,
    quantity INTEGER NOT NULL,
    price REAL NOT NULL,
    status TEXT NOT NULL
);

INSERT INTO customers VALUES
    (1, 'Ada', 'London', 36),
    (2, 'Bruno', 'Lisbon', 52),
    (3, 'Chiyo', 'Osaka', 28),
    (4, 'Dara', 'London', 19),
    (5, 'Emeka', NULL, 44);
INSERT INTO orders VALUES
    (1, 1, 'kettle', 1, 34.5, 'shipped'),
    (2, 1, 'green tea', 6, 4.25, 'shipped'),
    (3, 2, 'teapot', 1, 58.0, 'returned'),
    (4, 3, 'green tea', 12, 3.9, 'pending'),
    (5, 3, 'cup', 4, 7.5, 'shipped'),
    (6, 5, 'kettle', 2, 32.0, 'pending');
