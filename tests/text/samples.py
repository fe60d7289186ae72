"""What no edit may touch."""

NOT_PROSE = [
    *("{error}", "{{ first name }}", "${great.soup}", "%(card)s", "%s", "%1$s", "%great%", "$great", ":great"),
    *("[small parcel]", "[[great soup]]", "{% if soup is cold %}", "<%= cold soup %>", "&lt;great&gt;", "<cold soup>"),
    *('{"soup": {"was": "very cold"}}', "*|GREAT|*", "__great__", "#{great}", "{great}'s", "pre-{great}"),
    *("`great soup`", "``a `b` cold``", "```\nthe soup\nwas cold\n```", "<code>the soup was cold</code>"),
    *(
        "cheap.com",
        "great.co.uk/soup?was=cold&amp;a=fine",
        "Great.COM",
        "https://a.example/great",
        "great@soup.example",
    ),
    *(
        "[great soup](cold.html)",
        "logs/error.txt",
        "great/soup",
        "/usr/great",
        "~/cold",
        "../great",
        ".great",
        "*.cold",
    ),
    *(r"C:\Great Soup Films\new\cold.txt", r"\\great\soup", r"great\room", "/home/My Great Films/cold", "GREAT.TXT"),
    *("great(soup, cold)", "soup.great()", "great_soup", "greatSoup", "--great", "soup=great", "soup::great"),
    *("((great soup))", "«great»", "awful.Pdf", "\n~~~\nthe soup\n~~~"),
    *("soup->great", "Soup.Great.Cold", "great[0]", "gr&#101;at", "gr\u200beat", "gre\u00adat"),
]
