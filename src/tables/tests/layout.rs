use super::{answer, csv, doubts, rows};

#[test]
fn every_layout_gives_the_same_table() {
    for content in [
        "city,sales,cost\nOslo,10,1.5\nRome,20,2.5\nBern,30,3.5\n",
        "\u{feff}City;Sales;Cost\r\nOslo;10;1,5\r\nRome;20;2,5\r\nBern;30;3,5",
        "city\tsales\tcost\r Oslo \t10\t1.5\rRome\t20\t2.5\rBern\t30\t3.5\r",
        "```\ncity,sales,cost\n,-,$\nOslo,10,1.5\nRome,20,2.5\nBern,30,3.5\n```\n",
        "sep=|\ncity|sales|cost\nOslo|10|1.5\nRome|20|2.5\nBern|30|3.5\n",
        "| city | sales | cost |\n|---|---|---|\n| Oslo | 10 | 1.5 |\n| Rome | 20 | 2.5 |\n| Bern | 30 | 3.5 |\n",
        "Sales report,,\nExported:,2024-01-31,\n,,\ncity,sales,cost\nOslo,10,1.5\n\nRome,20,2.5\nBern,30,3.5\n",
        "# by a, b, and c\ncity,sales,cost\nOslo,10,1.5\n# checked so far\nRome,20,2.5\nBern,30,3.5\n",
        ",city,,sales,cost,\n,Oslo,,10,1.5,\n,Rome,,20,2.5,\n,city,,sales,cost,\n,Bern,,30,3.5,\n",
        "city,sales,cost\nOslo,10,1.5\nRome,20,2.5\nBern,30,3.5\nTotal,60,7.5\nSource: the ledger\n",
        "city,sales,cost\nOslo,10,1.5\nRome,20,2.5\nBern,30,3.5\n,60,7.5\n",
    ] {
        assert_eq!(
            rows(&csv(content), "SELECT * FROM t").to_string(),
            "row | city | sales | cost\n1 | Oslo | 10 | 1.5\n2 | Rome | 20 | 2.5\n3 | Bern | 30 | 3.5",
            "{content:?}"
        );
    }
}

#[test]
fn a_total_that_is_left_out_is_reported() {
    let table = csv("city,sales\nOslo,10\nRome,20\nTotal:,30\n");
    assert!(doubts(&table, "SELECT count(*) FROM t").contains("'Total:' is left out"));
    assert!(table.describe("").unwrap().contains("'Total:' is left out"));
    assert_eq!(answer(&csv("film,year\nAlien,1979\nTotal Recall,1990\n"), "SELECT count(*) FROM t"), "2");
    for (rows, sum) in [
        ("North,10\nNorth,20\nNorth Total,30\nSouth,5\nSouth Total,5\nTotal sales,35\nAverage,11.7", "35"),
        ("Shell,10\nBP,20\nTotal,45", "75"),
        ("Total,60\nOslo,10\nRome,20\nBern,30", "60"),
        ("Oslo,10.25\nRome,20\nBern,30\nYhteensä,60.25", "60.25"),
        ("Oslo,10\nRome,20\nBern,30\nLima,60", "120"),
    ] {
        assert_eq!(answer(&csv(&format!("name,sales\n{rows}\n")), "SELECT sum(sales) FROM t"), sum, "{rows}");
    }
}

#[test]
fn a_header_is_told_from_data() {
    let columns = |content| rows(&csv(content), "SELECT * FROM t").columns[1..].join(" ");
    assert_eq!(columns("Oslo,10\nRome,20\n"), "column_1 column_2");
    assert_eq!(columns("city,2023,2024\nOslo,10,11\nRome,20,21\n"), "city c_2023 c_2024");
    assert_eq!(columns("name,city\nAda,Oslo\nBo,Rome\n"), "name city");
    assert_eq!(columns("name,city\n"), "name city");
    assert_eq!(columns("name,city\nAda,Oslo\n"), "name city");
    assert_eq!(columns("id,city,rain\n-,-,mm\n1,Oslo,2\n2,Rome,3\n"), "id city rain_mm");
    assert_eq!(columns("id,note\n1,a\n2,b,c\n3,d,e\n4,f,g\n"), "id note column_3");
    assert_eq!(columns("name,city\nAda,Oslo,NO\nBo,Rome,IT\nCy,Bern,CH\n"), "name city column_3");
    assert_eq!(columns("city,sales,\n,low,high\nOslo,1,2\nRome,3,4\n"), "city sales_low sales_high");
    assert_eq!(
        columns("Order,unitPrice,Unit Price,,销售额,Rate (%),row\n1,2,3,4,5,6,7\n"),
        "order_col unit_price unit_price_2 column_4 销售额 rate_pct row_2"
    );
    assert_eq!(answer(&csv("price\n1,5\n2,25\n"), "SELECT sum(price) FROM t"), "3.75");
}

#[test]
fn quotes_are_read_in_either_style() {
    let doubled = csv("a,b\n\"say \"\"hi\"\", then\ngo\",1\n\"C:\\\",2\n");
    assert_eq!(answer(&doubled, "SELECT a FROM t"), "say \"hi\", then go; C:\\");
    let escaped = csv("\"a\",\"b\"\n\"say \\\"hi\\\", then\",\"1\"\n");
    assert_eq!(answer(&escaped, "SELECT a, b FROM t"), "say \"hi\", then | 1");
}

#[test]
fn ragged_rows_are_kept_and_suspect_ones_doubted() {
    let short = csv("a,b,c\nx,1,2\ny,3\nz,4,5\n");
    assert_eq!(answer(&short, "SELECT c FROM t"), "2; NULL; 5");
    assert_eq!(doubts(&short, "SELECT c FROM t"), "");
    assert!(doubts(&csv("a,b\nx,1\ny, jr,3\nz,4\n"), "SELECT b FROM t").contains("3 fields"));
    assert!(doubts(&csv("a,b\nx,1\n\"y,3\nz,4\n"), "SELECT b FROM t").contains("never closed"));
}
