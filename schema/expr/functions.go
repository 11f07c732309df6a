package expr

import "strings"

func newNameSet(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

// deterministicFunctions are the built-in functions of MySQL 5.7 to 9 and of MariaDB whose result
// depends only on their arguments and on the settings of a value.Session.
var deterministicFunctions = newNameSet(`
	coalesce greatest if ifnull interval isnull least nullif nvl nvl2 decode_oracle cast convert

	abs acos asin atan atan2 bit_count ceil ceiling conv cos cot crc32 crc32c degrees exp floor ln log log10 log2 mod pi pow power
	radians round sign sin sqrt tan truncate

	ascii bin bit_length char char_length character_length chr concat concat_ws elt export_set field find_in_set format from_base64 hex
	insert instr lcase left length lengthb locate lower lpad ltrim make_set mid natural_sort_key oct octet_length ord position quote
	regexp_instr regexp_like regexp_replace regexp_substr repeat replace reverse right rpad rtrim sformat soundex space strcmp substr
	substring substring_index to_base64 trim ucase unhex upper weight_string extractvalue updatexml

	md5 sha sha1 sha2 uncompress uncompressed_length
	bin_to_uuid is_uuid uuid_to_bin inet_aton inet_ntoa inet6_aton inet6_ntoa is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6

	add_months adddate addtime convert_tz date date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear
	extract from_days from_unixtime get_format hour last_day makedate maketime microsecond minute month monthname period_add
	period_diff quarter sec_to_time second str_to_date subdate subtime time time_format time_to_sec timediff timestamp timestampadd
	timestampdiff to_char to_days to_seconds unix_timestamp week weekday weekofyear year yearweek

	json_array json_array_append json_array_insert json_array_intersect json_compact json_contains json_contains_path json_depth
	json_detailed json_equals json_exists json_extract json_insert json_key_value json_keys json_length json_loose json_merge
	json_merge_patch json_merge_preserve json_normalize json_object json_object_filter_keys json_object_to_array json_overlaps
	json_pretty json_query json_quote json_remove json_replace json_schema_valid json_schema_validation_report json_search json_set
	json_table json_type json_unquote json_valid json_value

	geomcollection geometrycollection linestring multilinestring multipoint multipolygon point polygon
	mbrcontains mbrcoveredby mbrcovers mbrdisjoint mbrequals mbrintersects mbroverlaps mbrtouches mbrwithin
	st_area st_asbinary st_asgeojson st_astext st_aswkb st_aswkt st_buffer st_centroid st_contains st_convexhull st_crosses
	st_difference st_dimension st_disjoint st_distance st_distance_sphere st_endpoint st_envelope st_equals st_exteriorring st_geohash
	st_geometryfromtext st_geometryn st_geometrytype st_geomfromgeojson st_geomfromtext st_geomfromwkb st_interiorringn
	st_intersection st_intersects st_isclosed st_isempty st_issimple st_isvalid st_latfromgeohash st_latitude st_length
	st_linefromtext st_longfromgeohash st_longitude st_makeenvelope st_numgeometries st_numinteriorrings st_numpoints st_overlaps
	st_pointfromgeohash st_pointfromtext st_pointn st_polyfromtext st_polygonfromtext st_simplify st_srid st_startpoint st_swapxy
	st_symdifference st_touches st_transform st_union st_within st_x st_y

	string_to_vector to_vector from_vector vector_dim vector_to_string vec_fromtext vec_totext vec_distance_cosine vec_distance_euclidean`)

// keywordsBeforeParenthesis are the operators, clauses and types that a parenthesis may follow.
var keywordsBeforeParenthesis = newNameSet(`
	all and any between binary both by case columns distinct div else escape exists for from having in join leading like not of on
	or regexp rlike row select some then trailing using when where xor
	bigint bit character datetime dec decimal double float int integer mediumint nchar numeric smallint tinyint varbinary varchar`)

// aggregateFunctions are allowed in an expression only in a subquery over JSON_TABLE.
var aggregateFunctions = newNameSet(`
	avg bit_and bit_or bit_xor count group_concat json_arrayagg json_objectagg max min
	std stddev stddev_pop stddev_samp sum var_pop var_samp variance`)

// IsAggregateFunction reports whether name, in any letter case, is that of an aggregate function.
func IsAggregateFunction(name string) bool { return aggregateFunctions[strings.ToLower(name)] }

// refusal explains why a group of functions is not allowed.
type refusal struct {
	names           map[string]bool
	reason, rewrite string
}

var clockRefusal = refusal{
	names: newNameSet(`curdate current_date current_time current_timestamp curtime localtime localtimestamp now sysdate
		utc_date utc_time utc_timestamp`),
	reason:  "reads the clock, so its value changes with no event in the binlog",
	rewrite: "select the column and compute this in the application, or write a time window in WHERE, such as created_at > NOW() - INTERVAL 1 DAY",
}

var refusals = []refusal{
	clockRefusal,
	{
		names:   newNameSet(`rand random_bytes sys_guid uuid uuid_short uuid_v4 uuid_v7 encrypt`),
		reason:  "returns a different value each time",
		rewrite: "store the value in a column, or hash a column, as in CRC32(id)",
	},
	{
		names: newNameSet(`connection_id current_role current_user database found_rows last_insert_id lastval row_count schema
			session_user system_user user version aes_decrypt aes_encrypt`),
		reason:  "depends on the session",
		rewrite: "write its value as a constant, or store it in a column",
	},
	{
		names: newNameSet(`benchmark get_lock is_free_lock is_used_lock load_file master_gtid_wait master_pos_wait nextval
			release_all_locks release_lock setval sleep source_pos_wait wait_for_executed_gtid_set`),
		reason: "has a side effect, or reads the server's state",
	},
	{
		names:   newNameSet(`match`),
		reason:  "depends on the other rows of the table",
		rewrite: "use LIKE or REGEXP",
	},
	{
		names:   newNameSet(`default values charset collation coercibility`),
		reason:  "reads the table's definition, not the row",
		rewrite: "write its value as a constant",
	},
	{
		names:  newNameSet(`cume_dist dense_rank first_value lag last_value lead nth_value ntile over percent_rank rank row_number`),
		reason: "belongs to a window function, which reads other rows",
	},
}
