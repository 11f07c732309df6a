package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// loadGCPercent keeps the peak for the largest file under 100 MB; the loader makes several copies of each value.
	loadGCPercent  = 50
	maxFileSize    = 4 << 20
	variablePrefix = "REPLICATORD_"
)

// Load reads the configuration file at path, and the environment variables that override its keys.
// The error has one line per problem: "path:line: cause; fix", or "VARIABLE: cause; fix".
func Load(path string) (*Config, error) {
	return loadFile(path, true)
}

// LoadWithoutSourcePassword is Load for a command that does not connect to MySQL.
// It reads neither mysql.password_env nor mysql.password_file.
func LoadWithoutSourcePassword(path string) (*Config, error) {
	return loadFile(path, false)
}

func loadFile(path string, needsSourcePassword bool) (*Config, error) {
	text, err := readTextFile(path, maxFileSize)
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; name the configuration file with -c, or write one with replicatord init", path, err)
	}
	return parseConfig(path, text, needsSourcePassword)
}

// readTextFile returns a file of at most maxSize bytes as UTF-8, with no byte order mark.
func readTextFile(path string, maxSize int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, int64(maxSize)+1), unicode.BOMOverride(transform.Nop)))
	if len(text) > maxSize {
		return nil, fmt.Errorf("the file is over the limit of %d bytes", maxSize)
	}
	return text, err
}

func parseConfig(path string, text []byte, needsSourcePassword bool) (*Config, error) {
	previousGCPercent := debug.SetGCPercent(loadGCPercent)
	defer debug.SetGCPercent(previousGCPercent)
	r := newReport(path)
	codecs := viper.NewCodecRegistry()
	if err := codecs.RegisterCodec("yaml", &yamlCodec{report: r}); err != nil {
		return nil, err
	}
	loader := viper.NewWithOptions(viper.WithCodecRegistry(codecs), viper.WithDecodeHook(newDecodeHook(filepath.Dir(path))))
	loader.SetConfigType("yaml")
	if err := loader.ReadConfig(bytes.NewReader(text)); err != nil {
		return nil, r.joinErrors()
	}
	for key, value := range defaults {
		loader.SetDefault(key, value)
	}
	bindVariables(loader, r, "", reflect.TypeFor[settings]())

	var merged settings
	r.addUnmarshalErrors(loader.Unmarshal(&merged, func(decoder *mapstructure.DecoderConfig) {
		decoder.TagName = keyTag
		decoder.Squash = true
	}))
	cfg := merged.buildConfig(r, needsSourcePassword)
	if err := r.joinErrors(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// bindVariables binds each key under path to its variable: mysql.tls.ca to REPLICATORD_MYSQL_TLS_CA.
// Keys inside a list have no variable. An empty variable counts as unset.
func bindVariables(loader *viper.Viper, r *report, path string, target reflect.Type) {
	if target.Kind() == reflect.Struct {
		keys, types := listKeys(target)
		for _, key := range keys {
			bindVariables(loader, r, joinPath(path, key), types[key])
		}
		return
	}
	if findScalarType(target) == nil {
		return
	}
	variable := variablePrefix + strings.ToUpper(strings.ReplaceAll(trimReservedKey(path), ".", "_"))
	loader.MustBindEnv(path, variable)
	if os.Getenv(variable) != "" {
		r.recordVariable(path, variable)
	}
}
