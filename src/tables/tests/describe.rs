use super::{csv, try_open};

#[test]
fn a_small_table_is_described_in_full() {
    let table = csv("City,Sales,Day\nOslo,$10.50,2024-01-02\nL'Aquila,,2024-03-04\n");
    assert_eq!(
        table.describe("").unwrap(),
        "Table t (t.csv), 2 rows:\n\
         row INTEGER: 1, 2, … in file order\n\
         city TEXT: 'Oslo', 'L''Aquila'\n\
         sales REAL (in $), 1 NULL: 10.5\n\
         day DATE: '2024-01-02' to '2024-03-04'\n\
         Rows:\n\
         1 | Oslo | 10.5 | 2024-01-02\n\
         2 | L'Aquila | NULL | 2024-03-04"
    );
}

#[test]
fn values_are_linked_to_the_question() {
    let filler: String = (0..3000).map(|number| format!("place{number},1\n")).collect();
    let table = csv(&format!("origin,n\n{filler}japan,1\nItaly,1\nSão Paulo,1\n北京,1\n"));
    for (question, value) in [
        ("Japanese cars?", "japan"),
        ("an italian one", "Italy"),
        ("in sao paulo", "São Paulo"),
        ("北京有多少", "北京"),
    ] {
        let description = table.describe(question).unwrap();
        assert!(description.ends_with(&format!("words: origin = '{value}'")), "{description}");
    }
}

#[test]
fn many_wide_tables_stay_short_and_keep_what_is_asked_about() {
    let header: Vec<String> = (0..200).map(|number| format!("measure{number}")).collect();
    let content = format!("{},rainfall\n{}7\n", header.join(","), "1,".repeat(200));
    let names: Vec<String> = (0..40).map(|number| format!("station{number}.csv")).collect();
    let files: Vec<(&str, &[u8])> = names.iter().map(|name| (name.as_str(), content.as_bytes())).collect();
    let description = try_open(&files).unwrap().describe("The rainfall at station33?").unwrap();
    assert!(description.starts_with("Table station33 ") && description.contains("rainfall INTEGER: 7"));
    assert!(description.len() < 3600, "{description}");
}

#[test]
fn tables_join_by_their_values_and_those_between_two_are_shown() {
    let files: [(&str, &[u8]); 4] = [
        ("weather.csv", b"id,rain\n1,0\n2,1\n"),
        ("plays.csv", b"track_id,n\n1,5\n1,6\n2,5\n"),
        ("tracks.csv", b"id,by\n1,AB\n2,AB\n"),
        ("artists.csv", b"code,land\nAB,Peru\nCD,Peru\n"),
    ];
    let description = try_open(&files).unwrap().describe("Which artist has the most plays?").unwrap();
    assert!(description.ends_with("Joins: tracks.by = artists.code; plays.track_id = tracks.id"), "{description}");
    assert!(description.find("Table tracks") < description.find("Table weather"));
}
