{{/* Takes (list $ OVERRIDES), where OVERRIDES replace parts of the value "image". Gives the image's full name. */}}
{{- define "podtls.image" -}}
{{- $root := first . -}}
{{- $own := last . | default dict -}}
{{- $image := merge (deepCopy $own) $root.Values.image -}}
{{- $tag := include "podtls.tag" (list $root $image.tag ($own.tag | empty | ternary "image.tag" "issuer.image.tag")) -}}
{{- $digest := $image.digest | default "" | trim | trimPrefix "@" -}}
{{- /* A digest names one image, so an override that names another does not inherit it. */ -}}
{{- if and (or $own.repository $own.tag) (not $own.digest) }}{{ $digest = "" }}{{ end -}}

{{- /* A digest is also written as the tag, after the tag, or as a repository that ends in @sha256 and a tag of hex. */ -}}
{{- $repository := trim $image.repository -}}
{{- if hasSuffix "@sha256" $repository }}{{ $repository = trimSuffix "@sha256" $repository }}{{ $tag = print "sha256:" $tag }}{{ end -}}
{{- with regexFind "(^|@)sha(256|512):[0-9a-f]{64,128}$" $tag -}}
{{- $tag = trimSuffix . $tag -}}
{{- if and $digest (ne $digest (trimPrefix "@" .)) (not $own.digest) }}{{ fail "image.tag and image.digest hold different digests: remove one" }}{{ end -}}
{{- $digest = $digest | default (trimPrefix "@" .) -}}
{{- end -}}
{{- if not (or $tag $digest) }}{{ $tag = $root.Chart.AppVersion }}{{ end -}}

{{- if not (regexMatch "^(\\w[-.\\w]{0,127})?$" $tag) -}}
{{- fail (printf "image.tag %q is neither a tag, such as 1.2.3, nor a whole digest, such as sha256: and 64 hex digits" $tag) -}}
{{- end -}}
{{- $repository = include "podtls.repository" (list $root $repository) -}}
{{ $repository }}{{ with $tag }}:{{ . }}{{ end }}{{ with $digest }}@{{ . }}{{ end }}
{{- end }}

{{/*
Takes (list $ TAG VALUE-NAME). YAML reads an unquoted 1.0 as 1 and 0123 as 83, and we see only the result, as a float.
An upgrade reads the digits of an earlier --set back as a float too, so a number passes if it is the tag that is installed.
*/}}
{{- define "podtls.tag" -}}
{{- $tag := index . 1 -}}
{{- if kindIs "float64" $tag -}}
{{- $images := list -}}
{{- range $name := list "podtls-issuer" "podtls-webhook" -}}
{{- $installed := lookup "apps/v1" "Deployment" (include "podtls.namespace" (first $)) $name -}}
{{- range dig "spec" "template" "spec" "containers" list $installed }}{{ $images = append $images .image }}{{ end -}}
{{- end -}}
{{- if not (regexMatch (printf ":%d(@| |$)" (int64 $tag)) (join " " $images)) -}}
{{- fail (printf "%s was read as the number %s, which may not be what you wrote: put it in quotes, or use --set-string" (last .) (toJson $tag)) -}}
{{- end -}}
{{- int64 $tag -}}
{{- else if not (kindIs "invalid" $tag) -}}
{{- toString $tag | trim -}}
{{- end -}}
{{- end }}

{{/* Takes (list $ REPOSITORY), and moves it to the global registry. A first part with a dot or a port is a registry. */}}
{{- define "podtls.repository" -}}
{{- $repository := last . -}}
{{- $pattern := "^(([-.\\w]+|\\[[0-9a-fA-F:]+\\])(:[0-9]+)?/)?[-._a-z0-9]+(/[-._a-z0-9]+)*$" -}}
{{- if not (regexMatch $pattern $repository) -}}
{{- fail (printf "image.repository %q is not a name such as registry.example.com/podtls: use lower case and no https://, and put a tag in image.tag and a digest in image.digest" $repository) -}}
{{- end -}}
{{- with ((first .).Values.global).imageRegistry | default "" | trim | trimSuffix "/" -}}
{{- $repository = printf "%s/%s" . (regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "") -}}
{{- if not (regexMatch $pattern $repository) -}}
{{- fail (printf "global.imageRegistry %q is not a name such as registry.example.com: leave out https://" .) -}}
{{- end -}}
{{- end -}}
{{ $repository }}
{{- end }}
